"""Each module here has a `router`, and may have a `mount(app)` that runs after all routers."""
