"""When the log and the service's messages may be written, so that no disk is woken for them."""
