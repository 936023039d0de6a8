"""Running the Flask app under gunicorn.

gunicorn's own workers either stall on slow clients or never time them out, and none has a deadline
for the body or a bound on memory. This worker reads whole requests on an event loop (uvloop, with
llhttp through httptools), and only then calls the app.
"""
