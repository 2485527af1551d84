"""`conrf train`: all that makes the style weights. Nothing here is imported to paint."""
