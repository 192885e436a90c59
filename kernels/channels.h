#pragma once

/* What a memory channel takes before the next one's turn. Source: Mesa, ac_gpu_info.c. */
#define KRM_CHANNEL_BYTES 256
