#include "server/rpc/probe.h"

#include <chrono>
#include <future>

#include "absl/strings/str_cat.h"
#include "core/ir/error.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/proto_utils.h"

namespace eddy::server {

absl::Status Probe(const std::string& address) {
  constexpr auto kPatience = std::chrono::seconds(5);
  constexpr int kServing = 1;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  // gRPC does not install the messages of its health service. These two are the same on the wire.
  const google::protobuf::Empty question;
  google::protobuf::Int32Value answer;
  const auto ended = std::make_shared<std::promise<grpc::Status>>();
  grpc::TemplatedGenericStub<google::protobuf::Empty, google::protobuf::Int32Value> stub(channel);
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &question, &answer,
                 [ended](grpc::Status status) { ended->set_value(std::move(status)); });
  const grpc::Status status = ended->get_future().get();
  if (status.ok() && answer.value() == kServing) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("the server at ", Printable(address),
                   status.ok() ? " is not serving" : " does not answer: ", Printable(status.error_message())));
}

}  // namespace eddy::server
