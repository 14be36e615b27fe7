"""A run as one self-contained page that names nobody, so that it can be shared."""

from nas.reporting.report.page import render_report

__all__ = ["render_report"]
