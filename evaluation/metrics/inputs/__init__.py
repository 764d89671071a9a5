"""From what users give (folders, lists, videos, arrays, boxes, prompts) to digested samples."""
