"""The files of the `llmlingua2` scorer: making them, fetching them and finding them again."""
