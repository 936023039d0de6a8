groups:
  - name: wxb
    rules:
      - alert: WxbManyUnfamiliarImages
        # About 2% of images like the training ones are unfamiliar. Too few images prove nothing.
        expr: |
          sum by (model) (increase(wxb_verdicts_total{verdict="unfamiliar"}[30m]))
            / sum by (model) (increase(wxb_verdicts_total[30m])) > 0.15
          and sum by (model) (increase(wxb_verdicts_total[30m])) >= 50
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Many of the images for {{ $labels.model }} look unlike its training images.
          description: Check the camera and the lighting. If the world has changed, train again.
