"""Networks and surrogates as users hold them: to call, train and save."""
