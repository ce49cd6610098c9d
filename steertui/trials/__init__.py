"""Generate, keep and judge trials. Calibrating, tuning and confirming are three searches over them."""
