"""Reports: self-contained HTML pages about a model, a comparison or a sweep."""
