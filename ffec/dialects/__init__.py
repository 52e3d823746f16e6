"""The wire formats: reading a body into a conversation, and splicing edits back into its bytes."""
