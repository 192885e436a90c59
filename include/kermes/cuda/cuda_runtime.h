/* Beyond what prelude.h has, source relies on this for std::forward and std::move. */
#pragma once

#include <utility>

#include "cuda_runtime_api.h"
