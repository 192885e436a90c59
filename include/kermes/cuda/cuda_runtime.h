/* Beyond what prelude.h has, source relies on this for std::forward and std::move. */
#pragma once

#ifdef __cplusplus
#include <utility>
#endif

#include "cuda_runtime_api.h"
