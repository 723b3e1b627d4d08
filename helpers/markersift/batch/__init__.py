"""The command line: notebook runs, their HTML reports, and sweeps."""

import sys

# jsonschema spends two seconds building this optional parser, for a format no notebook uses.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
