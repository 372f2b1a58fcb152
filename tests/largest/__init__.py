"""Whatever the limits allow fits the function that serves it, in memory and in time, however long the session is.

`make test-largest` runs these on the release binaries, and ends with each function's largest and slowest request.

    gauge     measures the functions, and collects what outgrew one
    routes    runs a turn, and reads a session back, through every API
    bodies    the largest settings, messages and bodies
"""
