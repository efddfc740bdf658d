from scripts.metrics_page import PAGE, page, scrape
from tests.support.buses import topic

__all__ = ["topic"]


async def test_the_page_lists_what_the_roles_export(tmp_path, topic, postgresql_url):
    written = page(await scrape(tmp_path, topic, postgresql_url))
    assert PAGE.read_text() == written, "docs/metrics.md is stale: run `make metrics`"
