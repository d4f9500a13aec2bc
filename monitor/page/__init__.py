"""The status page and the HTML report, which are drawn by the same scripts."""

from monitor.page.bundle import report_html, status_html

__all__ = ["report_html", "status_html"]
