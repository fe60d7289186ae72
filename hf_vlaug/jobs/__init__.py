"""What each command does, callable without argparse."""
