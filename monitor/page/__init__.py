"""The status page's files, and the report that is made of the same modules."""

from monitor.page.standalone import report_html

__all__ = ["report_html"]
