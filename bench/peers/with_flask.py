from classifier import answers, decode
from flask import Flask, request

app = Flask(__name__)


@app.post("/predict")
def predict():
    is_form = request.mimetype == "multipart/form-data"
    return answers(decode(request.files["image"].read() if is_form else request.get_data()))[0]
