# Any image with Python 3.11 or newer and its venv module will do as BASE.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY requirements.txt .
RUN python3 -m venv /opt/wxb && /opt/wxb/bin/pip install --no-cache-dir -r requirements.txt
COPY . .
RUN /opt/wxb/bin/pip install --no-cache-dir --no-deps . \
    && /opt/wxb/bin/pip uninstall --yes pip setuptools \
    && find /opt/wxb -type d \( -path '*/numpy/*/tests' -o -path '*/onnx/*/test' \) -prune -exec rm -r {} + \
    && install -m 755 deploy/healthcheck deploy/train-as-owner /opt/wxb/bin/ \
    && chmod -R a+rX /opt/wxb

FROM ${BASE}
COPY --from=build /opt/wxb /opt/wxb
ENV PATH=/opt/wxb/bin:$PATH WXB_HOST=0.0.0.0
WORKDIR /app
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=5s CMD ["healthcheck"]
ENTRYPOINT ["wxb"]
CMD ["serve"]
