"""Which versions of each model are in service, and whose history each carries on.

A model that is retrained daily and labelled weekly has no version that lives to see its own
labels. So a version's history is that of its ancestors up to when it took over, and then its own.
"""

from collections.abc import Iterator

from pydantic import BaseModel

from monitor.core.catalog import Activity, Series

# A version's ancestors, each with the time from which its predictions are no longer included.
Ancestors = dict[str, int]


class Lineages(BaseModel):
    in_service: dict[str, dict[str, Ancestors]] = {}  # By model and version.

    def enrol(self, activity: Activity, since_ms: int) -> Iterator[tuple[Series, Series]]:
        """Adds the versions that have begun or come back. Yields each with its parent."""
        active = (
            series for series, (_, last_ms) in activity.items() if last_ms >= max(1, since_ms)
        )
        for series in sorted(active, key=activity.__getitem__):
            versions = self.in_service.setdefault(series.model, {})
            if series.version in versions:
                continue
            ancestors: Ancestors = {}
            if parent := self.latest(series.model, activity):
                began_ms = max(activity[series][0], since_ms)
                ancestors = versions[parent.version] | {parent.version: began_ms}
                yield series, parent
            versions[series.version] = ancestors

    def heirs(self, series: Series) -> Iterator[tuple[str, int | None]]:
        """The versions whose history includes this one's, and up to when; None for itself."""
        for version, ancestors in self.in_service.get(series.model, {}).items():
            if version == series.version:
                yield version, None
            elif series.version in ancestors:
                yield version, ancestors[series.version]

    def retire(self, activity: Activity, quiet_ms: int) -> list[Series]:
        """Takes out of service those that another has outlasted by `quiet_ms`."""
        retired = []
        for model, versions in self.in_service.items():
            if len(versions) > 1 and (latest := self.latest(model, activity)):
                oldest_ms = activity[latest][1] - quiet_ms
                retired += [
                    Series(model, v) for v in versions if activity[Series(model, v)][1] < oldest_ms
                ]
        for model, version in retired:
            del self.in_service[model][version]
        return retired

    def forget(self, series: Series) -> None:
        versions = self.in_service.get(series.model, {})
        versions.pop(series.version, None)
        for ancestors in versions.values():
            ancestors.pop(series.version, None)
        if not versions:
            self.in_service.pop(series.model, None)

    def serves(self, series: Series) -> bool:
        return series.version in self.in_service.get(series.model, ())

    def latest(self, model: str, activity: Activity) -> Series | None:
        candidates = (Series(model, version) for version in self.in_service.get(model, ()))
        return max(candidates, key=lambda series: activity[series][::-1], default=None)
