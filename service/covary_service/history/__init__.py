"""What has happened to each unit: its events, lab results, commands and trend. See docs/guides/history.md."""
