// A handler's signature says how it is bound.
#pragma once

#include "csrc/ffi/decode.h"

namespace jaxext {

template <class Binding, class Buffer>
auto BindParameter(Binding binding, ffi::Result<Buffer>*) {
  return std::move(binding).template Ret<Buffer>();
}

template <class Binding, class Parameter>
auto BindParameter(Binding binding, Parameter*) {
  if constexpr (std::is_same_v<Parameter, Attributes>) {
    return std::move(binding).template Attrs<Attributes>();
  } else if constexpr (std::is_same_v<Parameter, ffi::RemainingArgs>) {
    return std::move(binding).RemainingArgs();
  } else {
    return std::move(binding).template Arg<Parameter>();
  }
}

template <class Parameter, class... Others, class Binding>
auto BindParameters(Binding binding) {
  auto more = BindParameter(std::move(binding), static_cast<Parameter*>(nullptr));
  if constexpr (sizeof...(Others) == 0) {
    return more;
  } else {
    return BindParameters<Others...>(std::move(more));
  }
}

// The handler's first parameter is made from a `Context`.
template <class Context, class Outcome, class First, class... Parameters>
auto BindingOf(Outcome (*)(First, Parameters...)) {
  return BindParameters<Parameters...>(ffi::Ffi::Bind().Ctx<Context>());
}

}  // namespace jaxext
