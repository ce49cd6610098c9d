"""Read the files that users write or import: tables, workbooks, YAML and tensors."""
