"""What every room needs: errors, files, threads, compiling and progress.

Its names are imported at their first use, so that `--help` waits for no numerical library.
"""
