"""What an audit adds up to: its conclusion, and a period's statement with its harm and digest."""
