import orjson
from classifier import answers, decode
from fastapi import FastAPI, Request, Response

app = FastAPI()


@app.post("/predict")
async def predict(request: Request):
    if request.headers["content-type"].startswith("multipart/"):
        data = await (await request.form())["image"].read()
    else:
        data = await request.body()
    return Response(orjson.dumps(answers(decode(data))[0]), media_type="application/json")
