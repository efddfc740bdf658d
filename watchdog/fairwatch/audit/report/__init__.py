"""An auditor's statement about a period, compiled in one pass over its rounds."""
