"""How the dashboard and the API are served."""

from typing import Annotated

from pydantic import Field

from fairwatch.setting_types import Section

DEFAULT_EXPLORER_URL = "https://explorer.solana.com/tx/{signature}"


class WebSettings(Section):
    """The `[web]` table."""

    title: Annotated[str, Field(min_length=1, max_length=60)] | None = None
    """The casino's name, as the pages show it."""
    refresh_seconds: Annotated[float, Field(ge=0.5, le=3600)] = 3
    max_connections: Annotated[int, Field(ge=8, le=65_536)] = 400
    requests_per_second: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 200
    cpu_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    """Has no effect. It is accepted so that configurations that set it still load."""
