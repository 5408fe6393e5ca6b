"""Newton's method, for the fits that the main loop could not prove."""
