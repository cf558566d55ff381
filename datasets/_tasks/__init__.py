"""`Tasks`, the table as users hold it."""
