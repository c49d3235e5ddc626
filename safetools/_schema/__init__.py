"""JSON Schema and the SDK's typed Schema: one keyword table, one walk, references."""
