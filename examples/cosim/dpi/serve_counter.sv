// Serves a peripheral to one device, and then finishes. A write adds to the peripheral's total, and a read gives that.
module serve_counter;
  import ipusim_cosim::*;

  logic aclk, aresetn, awvalid, wvalid, bvalid, bready, arvalid, rvalid, rready;
  logic [31:0] wdata, total;
  wire awready = awvalid && wvalid && !bvalid;
  wire arready = !rvalid;

  always_ff @(posedge aclk) begin
    if (awready) total <= total + wdata;
    bvalid <= awready || (bvalid && !bready);
    rvalid <= (arvalid && arready) || (rvalid && !rready);
    if (!aresetn) {total, bvalid, rvalid} <= '0;
  end

  chandle bridge;
  int pins[string];

  function automatic void declare(input string name, input int width, input int is_input);
    pins[name] = ipusim_checked(ipusim_bridge_pin(bridge, name, width, is_input));
  endfunction

  initial begin
    string inputs[7] = '{"aclk", "aresetn", "awvalid", "wvalid", "bready", "arvalid", "rready"};
    string outputs[5] = '{"awready", "wready", "bvalid", "arready", "rvalid"};
    string buses[3] = '{"awaddr", "araddr", "wdata"};
    bridge = ipusim_bridge_open("counter.sock", "counter", 1);
    if (bridge == null) $fatal(1, "%s", ipusim_cosim_error());
    foreach (inputs[i]) declare(inputs[i], 1, 1);
    foreach (buses[i]) declare(buses[i], 32, 1);
    foreach (outputs[i]) declare(outputs[i], 1, 0);
    declare("rdata", 32, 0);

    while (ipusim_checked(ipusim_bridge_wait(bridge)) == 1) begin
      aclk = 1'(ipusim_input(bridge, pins["aclk"]));
      aresetn = 1'(ipusim_input(bridge, pins["aresetn"]));
      awvalid = 1'(ipusim_input(bridge, pins["awvalid"]));
      wvalid = 1'(ipusim_input(bridge, pins["wvalid"]));
      wdata = 32'(ipusim_input(bridge, pins["wdata"]));
      bready = 1'(ipusim_input(bridge, pins["bready"]));
      arvalid = 1'(ipusim_input(bridge, pins["arvalid"]));
      rready = 1'(ipusim_input(bridge, pins["rready"]));
      #1;
      ipusim_output(bridge, pins["awready"], 4096'(awready));
      ipusim_output(bridge, pins["wready"], 4096'(awready));
      ipusim_output(bridge, pins["bvalid"], 4096'(bvalid));
      ipusim_output(bridge, pins["arready"], 4096'(arready));
      ipusim_output(bridge, pins["rvalid"], 4096'(rvalid));
      ipusim_output(bridge, pins["rdata"], 4096'(total));
    end
    ipusim_bridge_close(bridge);
    $finish;
  end
endmodule
