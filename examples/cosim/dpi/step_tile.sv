// Steps a tile through a program, and prints what each instruction does. A bench of your own would compare these
// records with its core's RVFI port.
module step_tile;
  import ipusim_cosim::*;

  initial begin
    string path;
    chandle tile;
    ipusim_rvfi retired;
    if ($value$plusargs("program=%s", path) == 0) $fatal(1, "give an ELF file as +program=FILE");
    tile = ipusim_tile_open("mk2");
    void'(ipusim_checked(ipusim_tile_load(tile, path)));
    do begin
      void'(ipusim_checked(ipusim_tile_step(tile, retired)));
      $display("%0d %h %h x%0d=%h", retired.order, retired.pc_rdata, retired.insn, retired.rd_addr, retired.rd_wdata);
    end while (retired.halt == 0);
    if (retired.trap != 0) $display("%s", ipusim_cosim_error());
    else $display("status %0d", retired.exit_code);
    ipusim_tile_close(tile);
    $finish;
  end
endmodule
