#include "compiler/gradient/forward_values.hpp"
#include "compiler/training/trainer.hpp"
#include "python/bindings/casters.hpp"

namespace ipusim::python {

using namespace compiler;

void bind_training(nb::module_& module) {
  module.def("gradients", [](const Tensors& outputs, const Tensors& seeds, const Tensors& inputs) {
    return gradients(outputs, seeds, inputs);
  });
  module.def("distinct", &distinct).def("recomputation_checkpoint", &recomputation_checkpoint);
  // For a forward pass that runs from the tensor `first` to the end of its graph so far.
  nb::class_<ForwardValues>(module, "Recomputation")
      .def("__init__",
           [](ForwardValues* self, Tensor first) {
             const Module& forward = first.graph().module();
             (new (self) ForwardValues(forward, first.graph()))
                 ->recompute(first.id(), static_cast<NodeId>(forward.nodes.size() - 1));
           })
      .def("__call__", [](ForwardValues& values, Tensor wanted) { return values(wanted.id()); });

  using Kind = UpdateRule::Kind;
  nb::enum_<Kind>(module, "RuleKind")
      .value("sgd", Kind::sgd)
      .value("adam", Kind::adam)
      .value("rmsprop", Kind::rmsprop)
      .value("lamb", Kind::lamb);
  nb::class_<UpdateRule>(module, "UpdateRule")
      .def(nb::init<Kind>())
      .def_rw("learning_rate", &UpdateRule::learning_rate)
      .def_rw("weight_decay", &UpdateRule::weight_decay)
      .def_rw("decoupled", &UpdateRule::decoupled)
      .def_rw("momentum", &UpdateRule::momentum)
      .def_rw("dampening", &UpdateRule::dampening)
      .def_rw("nesterov", &UpdateRule::nesterov)
      .def_rw("mean_rate", &UpdateRule::mean_rate)
      .def_rw("square_rate", &UpdateRule::square_rate)
      .def_rw("epsilon", &UpdateRule::epsilon)
      .def_rw("bias_correction", &UpdateRule::bias_correction)
      .def_rw("amsgrad", &UpdateRule::amsgrad)
      .def_rw("centered", &UpdateRule::centered)
      .def_rw("tensorflow", &UpdateRule::tensorflow)
      .def_rw("max_weight_norm", &UpdateRule::max_weight_norm)
      .def_rw("sharded", &UpdateRule::sharded)
      .def_rw("maximize", &UpdateRule::maximize)
      .def_prop_ro("state", [](const UpdateRule& rule) { return optimizer_for(rule).state; });

  nb::enum_<MeanStrategy>(module, "MeanStrategy")
      .value("Running", MeanStrategy::running)
      .value("Post", MeanStrategy::post)
      .value("PostAndLoss", MeanStrategy::post_and_loss);
  nb::class_<TrainingOptions>(module, "TrainingOptions")
      .def(nb::init<>())
      .def_rw("accumulation", &TrainingOptions::accumulation)
      .def_rw("average", &TrainingOptions::average)
      .def_rw("pipelined", &TrainingOptions::pipelined)
      .def_rw("recompute", &TrainingOptions::recompute)
      .def_rw("mean", &TrainingOptions::mean)
      .def_rw("automatic_loss_scale", &TrainingOptions::automatic_loss_scale)
      .def_rw("loss_scale", &TrainingOptions::loss_scale)
      .def_rw("on_gradient", &TrainingOptions::on_gradient)
      .def_rw("on_update", &TrainingOptions::on_update)
      .def("clip_gradients", [](TrainingOptions& options, Operand norm) { options.max_gradient_norm = norm; });

  nb::class_<TrainedWeight>(module, "TrainedWeight")
      .def("__init__",
           [](TrainedWeight* self, std::variant<Variable, RemoteBuffer> home, const UpdateRule& rule) {
             new (self) TrainedWeight{.home = home, .optimizer = optimizer_for(rule), .sharded_state = rule.sharded};
           })
      .def_rw("remote_state", &TrainedWeight::remote_state)
      .def_rw("remote_sum", &TrainedWeight::remote_sum)
      .def_rw("sum_type", &TrainedWeight::sum_type)
      .def_rw("state_types", &TrainedWeight::state_types)
      .def_rw("group", &TrainedWeight::group)
      .def_rw("whole_shape", &TrainedWeight::whole_shape);

  nb::class_<Trainer>(module, "Trainer")
      .def(nb::init<Graph&, TrainingOptions, std::vector<TrainedWeight>>())
      .def("step_delivering", &Trainer::step_delivering);
}

}  // namespace ipusim::python
