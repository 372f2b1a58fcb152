"""What to fuzz in each protocol that docs/openapi.json leaves out.

Each module has `REFUSAL`, the shape of its errors, and `operations`, which makes the resources that its routes need.
A route that destroys something is given a spare one.
"""
