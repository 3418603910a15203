"""The value types that readers, encoders and tasks pass to each other, such as rows, column types and samples."""
