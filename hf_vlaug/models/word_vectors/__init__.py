"""Words with one vector each, for TextFooler and the generators."""
