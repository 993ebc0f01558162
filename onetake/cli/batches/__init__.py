"""What `onetake batch` and `onetake reconcile` share."""
