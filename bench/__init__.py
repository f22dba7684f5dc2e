"""vartrack's costs beside Dynamo's. `./dev bench` runs it, and docs/performance.md gives the method."""
