"""COCO and VOC scores, thresholds and kinds of error."""
