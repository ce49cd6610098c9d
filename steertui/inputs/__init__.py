"""Read the files that users write or bring: tables, workbooks, YAML and tensors."""
