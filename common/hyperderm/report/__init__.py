"""`report.html`: one file that needs no network and holds no patient image, file name or path."""

from hyperderm.report.run_page import write_report
from hyperderm.report.site_page import write_site_report

__all__ = ["write_report", "write_site_report"]
