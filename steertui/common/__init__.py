"""Small tools that every other package uses: errors, files, paths, text and long jobs."""
