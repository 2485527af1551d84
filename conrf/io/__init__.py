"""Files, pictures and the Hub: what comes in and goes out, checked."""
