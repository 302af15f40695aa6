// A handler's signature says how it is bound.
#pragma once

#include "csrc/ffi/decode.h"

namespace jaxext {

template <class Binding, class Buffer>
auto BindOne(Binding&& binding, ffi::Result<Buffer>*) {
  return std::move(binding).template Ret<Buffer>();
}
template <class Binding, class Buffer>
auto BindOne(Binding&& binding, Buffer*) {
  return std::move(binding).template Arg<Buffer>();
}
template <class Binding>
auto BindOne(Binding&& binding, ffi::RemainingArgs*) {
  return std::move(binding).RemainingArgs();
}
template <class Binding>
auto BindOne(Binding&& binding, Attributes*) {
  return std::move(binding).template Attrs<Attributes>();
}

template <class Parameter, class... Others, class Binding>
auto BindParameters(Binding&& binding) {
  if constexpr (sizeof...(Others) == 0) {
    return BindOne(std::move(binding), static_cast<Parameter*>(nullptr));
  } else {
    return BindParameters<Others...>(BindParameters<Parameter>(std::move(binding)));
  }
}

// The handler's first parameter is made from a `Context`.
template <class Context, class Outcome, class First, class... Parameters>
auto BindingOf(Outcome (*)(First, Parameters...)) {
  return BindParameters<Parameters...>(ffi::Ffi::Bind().Ctx<Context>());
}

}  // namespace jaxext
