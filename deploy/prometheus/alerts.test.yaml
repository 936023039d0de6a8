# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      # Usual for an hour, and then a third are unfamiliar. The pods' counts add up.
      - { series: 'wxb_verdicts_total{model="moved",verdict="sure",pod="a"}', values: 0+50x120 }
      - { series: 'wxb_verdicts_total{model="moved",verdict="sure",pod="b"}', values: 0+50x120 }
      - { series: 'wxb_verdicts_total{model="moved",verdict="unfamiliar",pod="a"}', values: 0+2x60 170+50x59 }
      # Usual throughout, with a restart.
      - { series: 'wxb_verdicts_total{model="steady",verdict="sure"}', values: 0+100x80 0+100x39 }
      - { series: 'wxb_verdicts_total{model="steady",verdict="unfamiliar"}', values: 0+3x80 0+3x39 }
      # All unfamiliar, but hardly used.
      - { series: 'wxb_verdicts_total{model="quiet",verdict="unfamiliar"}', values: 0+1x120 }
    alert_rule_test:
      - { eval_time: 60m, alertname: WxbManyUnfamiliarImages, exp_alerts: [] }
      - eval_time: 100m
        alertname: WxbManyUnfamiliarImages
        exp_alerts:
          - exp_labels: { model: moved, severity: warning }
            exp_annotations:
              summary: Many of the images for moved look unlike its training images.
              description: Check the camera and the lighting. If the world has changed, train again.
