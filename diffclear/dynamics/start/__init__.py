"""The state in which a run starts: loops closed, parts seated, and speeds that suit both."""
