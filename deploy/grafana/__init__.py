"""The dashboards' source. `python -m deploy.grafana` writes them to `dashboards/`."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import fleet, model, pipeline


def files() -> dict[Path, str]:
    folder, encoder = Path(__file__).with_name("dashboards"), JSONEncoder(indent=2)
    boards = (module.build().build() for module in (fleet, model, pipeline))
    return {folder / f"{board.uid}.json": encoder.encode(board) + "\n" for board in boards}
