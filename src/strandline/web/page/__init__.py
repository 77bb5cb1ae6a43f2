"""The page: its files, and the answers that its script asks for."""
