"""The trajectory service, which records what each run did and what it cost."""
