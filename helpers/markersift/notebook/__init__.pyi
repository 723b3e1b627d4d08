from .report import Report as Report
from .session import open_report as open_report
